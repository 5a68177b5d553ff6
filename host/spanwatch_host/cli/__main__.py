from spanwatch_host.cli import main

main()
