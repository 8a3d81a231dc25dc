template <class T> struct Limits { static T most(); };
template <> int Limits<int>::most() { return 7; } // expect: duplicate-symbol
