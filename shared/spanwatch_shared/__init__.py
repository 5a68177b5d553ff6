"""What the workstation, the hub and a node must compute or spell alike."""
