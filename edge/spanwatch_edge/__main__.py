from spanwatch_edge.cli import main

main()
