/* The kernel's names for integers. */
#pragma once

typedef unsigned char __u8, u8;
typedef unsigned short __u16, __be16, u16;
typedef unsigned int __u32, __be32, __wsum, u32;
typedef unsigned long long __u64, u64;
typedef short __s16, s16;
typedef int __s32, s32;
typedef long long __s64, s64;
typedef _Bool bool;
#define true 1
#define false 0
