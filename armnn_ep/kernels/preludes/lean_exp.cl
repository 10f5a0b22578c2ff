// For drivers whose own exp takes hundreds of instructions. It follows lean_erf.cl.
#undef exp
#define exp lean_exp
