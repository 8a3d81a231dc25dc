"""Make and autotools: run them in a copy, with compilers that only write down how they were called."""
