// matrix.std = ["c++14", "c++17"]
// build.sources = ["*.cpp"]
// compiler says: error
// not predicted: the rules do not know the grammar of each standard

template <auto N> struct Size {}; // expect: other when std <= c++14
