"""An application's own events: finding their labels inside its process, their table, and reading that table."""
