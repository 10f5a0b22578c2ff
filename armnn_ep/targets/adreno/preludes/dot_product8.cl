#pragma OPENCL EXTENSION cl_qcom_dot_product8 : enable
