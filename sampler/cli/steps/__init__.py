"""Steps that several commands take between their flags and the library: inputs, outputs, signals and launching."""
