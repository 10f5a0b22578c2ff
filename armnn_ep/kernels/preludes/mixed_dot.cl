// From cl_khr_integer_dot_product.
#define DOT4(A, B, SUM) (SUM + dot_4x8packed_us_int(A, B))
