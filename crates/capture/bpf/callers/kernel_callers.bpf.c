/* Counts the stacks that reach a hook, when no user stacks are wanted. */
#define WITHOUT_USER_STACKS
#include "callers/callers.bpf.c"
