// matrix.macros.EXTRA = [false, true]
// matrix.toolkit = ["system"]
// matrix.arch = ["gfx90a"]
// build.link = "shared"
// compiler says: absent
// not predicted: no configuration defines the name

void absent();
#ifdef EXTRA
void run() { absent(); } // expect: undefined-symbol when EXTRA
#endif
