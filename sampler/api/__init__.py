"""The classes that `stillframe` exports."""
