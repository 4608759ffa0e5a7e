/* Follows modules as they come and go, since their addresses may have been another's. */
#pragma once

#include "stack/walker.h"

static __always_inline int forget_addresses(void)
{
	bump(control.generation);
#if !HAS_LINK_REGISTER
	forget_rules();
#endif
	return 0;
}

SEC("raw_tp")
int kflame_load(void *args)
{
	return forget_addresses();
}

SEC("raw_tp")
int kflame_unload(void *args)
{
	return forget_addresses();
}
