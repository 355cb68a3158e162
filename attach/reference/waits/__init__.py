"""What a sleeping thread or a suspended task waits for, and which locks a thread holds.

The C that this is the oracle for is in attach/c/kernel/, attach/c/walk/ and attach/c/helper/samples/. Here, too, what
cannot be read is no proof: it is left out, and does not make a reading torn.
"""
