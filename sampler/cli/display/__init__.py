"""What the commands print: messages, tables, summaries and the full-screen terminal."""
