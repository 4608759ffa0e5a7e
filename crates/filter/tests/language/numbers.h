/* A field of every width and sign, and bitfields on and across every boundary. */
#include <stdbool.h>

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;

struct numbers {
	u8 a;
	s8 b;
	u16 c;
	s16 d;
	u32 e;
	s32 f;
	u64 g;
	s64 h;
	bool i;
	char j;
	u8 k : 1;
	s8 l : 3;
	u16 m : 9;
	s32 n : 17;
	u32 o : 31;
	u32 q : 32;
	u64 r : 5;
	s64 s : 40;
	u64 t : 33;
	u64 u : 32;
	struct __attribute__((packed)) {
		u8 v : 3;
		s64 w : 63;
		u32 x : 30;
		s32 y;
	};
	s16 z[4];
};
