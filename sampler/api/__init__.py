"""The classes that `stillframe` exports, and what only they need. docs/library.md is their manual."""
