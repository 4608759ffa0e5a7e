// Sorts numbers and puts them in a tree, in rounds that each make one system call.

#include <stdlib.h>
#include <unistd.h>

enum {
	COUNT = 24,
	ROUNDS = 3
};

struct node {
	struct node *left, *right;
	unsigned value;
};

static unsigned numbers[COUNT], state = 1;
static struct node nodes[COUNT];

static unsigned next_random(void)
{
	state = state * 1103515245 + 12345;
	return state >> 16;
}

// Called through a pointer, for builds with retpolines.
static unsigned (*volatile draw)(void) = next_random;

static int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static struct node *insert(struct node *tree, struct node *new)
{
	if (!tree)
		return new;
	if (new->value < tree->value)
		tree->left = insert(tree->left, new);
	else
		tree->right = insert(tree->right, new);
	return tree;
}

static unsigned add_up(const struct node *tree)
{
	return tree ? add_up(tree->left) + tree->value + add_up(tree->right) : 0;
}

static unsigned one_round(void)
{
	struct node *tree = NULL;

	for (int i = 0; i < COUNT; i++) {
		numbers[i] = draw();
		nodes[i] = (struct node){.value = numbers[i]};
		tree = insert(tree, &nodes[i]);
	}
	qsort(numbers, COUNT, sizeof(*numbers), compare);
	return add_up(tree) + getppid();
}

int main(void)
{
	for (int i = 0; i < ROUNDS; i++)
		state += one_round();
	_exit(0);
}
