// matrix.std = ["c++17", "c++20"]
#include <math.h>
float lerp(float a, float b, float t) { return a + t * (b - a); } // expect: conflicting-declaration when std >= c++20
