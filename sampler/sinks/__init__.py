"""Where the profiles of the agent and of snapshots go: into the store on disk, and from there to backends."""
