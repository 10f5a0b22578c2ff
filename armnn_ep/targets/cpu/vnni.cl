// Adds to each lane of SUM the products of four unsigned bytes of A and four signed ones of B.
// In assembly, since PoCL may build for an older processor than the one that it runs on.
#define VNNI16(SUM, A, B) __asm__("vpdpbusd %2, %1, %0" : "+v"(SUM) : "v"(A), "v"(B))
#define VNNI8(SUM, A, B) __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(SUM) : "x"(A), "x"(B))
