"""What the sources share that make a sample of each file in folders and archives."""
