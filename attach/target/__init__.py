"""Operations on one whole target: attaching to it by its PID, and taking a dump."""
