"""What a thread or task waits for, and who is in its way: from what a reader has found to the words of the labels."""
