/* A module that defines what the made-up kernel only declares. */
struct private
{
	long padding;
	enum {
		MODULE_OFF,
		MODULE_ON
	} mode;
}
instance;
