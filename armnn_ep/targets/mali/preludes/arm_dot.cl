// libmali's older spelling, from cl_arm_integer_dot_product.
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#define DOT4(A, B, SUM) (SUM + arm_dot(as_char4(A), as_char4(B)))
