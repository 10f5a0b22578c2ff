#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
