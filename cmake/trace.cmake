# The trace readers, which share nothing with the compiler.
