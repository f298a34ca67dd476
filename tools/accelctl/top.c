// SPDX-License-Identifier: MIT
#include "accelctl.h"

#include <curses.h>
#include <unistd.h>

#define WIDE_BAR 20
#define NARROW_BAR 8
#define WIDE_TERMINAL 110

static double interval = 1;
static unsigned int readings;

struct view {
	struct table table;
	int bar_width;
};

/* Where a row has no limit, its bar is drawn against the scale of the row above it. */
struct scale {
	accel_counter_kind kind;
	uint64_t bytes;
};

static struct scale own_scale(const accel_counter *counters)
{
	accel_counter_kind kind = ACCEL_COUNTER_DEVICE;

	if (counters[ACCEL_COUNTER_TOTAL].limit_bytes < counters[kind].limit_bytes)
		kind = ACCEL_COUNTER_TOTAL;
	return (struct scale){ kind, counters[kind].limit_bytes };
}

/* '#' is live, '+' the rest of what counts against the limit, and '|' the peak. */
static void add_bar(struct view *view, const accel_counter *counter, uint64_t live, uint64_t scale)
{
	char bar[WIDE_BAR + 1] = "";
	double cell = (double)MAX(scale, 1) / view->bar_width;

	if (scale == ACCEL_NO_LIMIT) {
		table_cell(&view->table, "%s", "");
		table_cell(&view->table, "%s", "");
		return;
	}
	for (int i = 0; i < view->bar_width; i++) {
		bool last = i == view->bar_width - 1 || counter->peak_bytes <= (i + 1) * cell;

		if (counter->used_bytes > i * cell)
			bar[i] = live > i * cell ? '#' : '+';
		else
			bar[i] = counter->peak_bytes > i * cell && last ? '|' : '.';
	}
	table_cell(&view->table, "[%s]", bar);
	table_cell(&view->table, "%.0f%%", MIN(100.0 * counter->used_bytes / MAX(scale, 1), 999));
}

/* Fills the row after its name and PID, and returns the scale for those below it. */
static struct scale add_figures(struct view *view, const accel_counter *counters, uint64_t live,
				struct scale above)
{
	struct scale own = own_scale(counters);
	struct scale scale = own.bytes == ACCEL_NO_LIMIT ? above : own;

	add_bar(view, &counters[scale.kind], live, scale.bytes);
	table_cell(&view->table, "%s", SIZE_TEXT(live));
	table_cell(&view->table, "%s", SIZE_TEXT(counters[ACCEL_COUNTER_DEVICE].used_bytes));
	table_cell(&view->table, "%s", SIZE_TEXT(counters[ACCEL_COUNTER_DEVICE].peak_bytes));
	table_cell(&view->table, "%s", own.bytes == ACCEL_NO_LIMIT ? "" : SIZE_TEXT(own.bytes));
	table_cell(&view->table, "%s", SIZE_TEXT(counters[ACCEL_COUNTER_PINNED].used_bytes));
	return scale;
}

static int largest_first(const void *a, const void *b)
{
	const accel_client_info *x = a, *y = b;
	uint64_t first = x->counters[ACCEL_COUNTER_TOTAL].used_bytes;
	uint64_t second = y->counters[ACCEL_COUNTER_TOTAL].used_bytes;

	if (first != second)
		return first < second ? 1 : -1;
	return (x->id > y->id) - (x->id < y->id);
}

static void add_clients(struct view *view, struct ledger_node *node, int indent, struct scale scale)
{
	if (node->num_clients)
		qsort(node->clients, node->num_clients, sizeof(*node->clients), largest_first);
	for (size_t i = 0; i < node->num_clients; i++) {
		const accel_client_info *client = &node->clients[i];

		table_cell(&view->table, "%*s%s", indent, "", client->pid ? client->command : "?");
		table_cell(&view->table, "%.0d", client->pid);
		add_figures(view, client->counters, client->live_bytes, scale);
	}
}

/* Asks the driver for the device's size only where no limit serves as a scale. */
static struct scale device_scale(const accel_node_info *node)
{
	const accel_device_properties *device = NULL;

	if (own_scale(node->counters).bytes == ACCEL_NO_LIMIT)
		device = node_device(node->device);
	return (struct scale){ ACCEL_COUNTER_DEVICE,
			       device ? device->total_bytes : ACCEL_NO_LIMIT };
}

/* width is 0 for a pipe. */
static void print_ledger(struct ledger *ledger, FILE *out, int width)
{
	static const struct column columns[] = {
		{ "NAME", false, 0 },  { "PID", true, 6 },
		{ "USAGE", false, 3 }, { "USE%", true, 2 },
		{ "LIVE", true, 5 },   { "RESERVED", true, 0 },
		{ "PEAK", true, 4 },   { "LIMIT", true, 1 },
		{ "PINNED", true, 7 }, { 0 },
	};
	struct view view = { table_new(columns),
			     width && width < WIDE_TERMINAL ? NARROW_BAR : WIDE_BAR };
	const char *device = "";
	struct scale above = { 0 };

	for (size_t i = 0; i < ledger->num_nodes; i++) {
		struct ledger_node *node = &ledger->nodes[i];
		bool nested = !strcmp(node->info.device, device);
		struct scale scale;

		table_cell(&view.table, nested ? "  %s/" : "%s",
			   nested ? node->info.slice : node->info.name);
		table_cell(&view.table, "%s", "");
		scale = add_figures(&view, node->info.counters, node->live_bytes,
				    nested ? above : device_scale(&node->info));
		add_clients(&view, node, nested ? 4 : 2, scale);
		if (!*node->info.slice) {
			device = node->info.device;
			above = scale;
		}
	}
	table_print(&view.table, out, width);
}

static void draw_line(int row, const char *text)
{
	int width = COLS;

	mvaddnstr(row, 0, text, text_fit(text, &width));
}

/* Returns first_row, held to the rows that there are. */
static int draw(struct ledger *ledger, int first_row)
{
	int rows = -1, page = MAX(LINES - 2, 1);
	char *text, *rest, *line;
	size_t size;
	FILE *out = must(open_memstream(&text, &size));

	print_ledger(ledger, out, COLS);
	rest = must(fclose(out) ? NULL : text);
	for (size_t i = 0; i < size; i++)
		rows += text[i] == '\n';
	first_row = MAX(MIN(first_row, rows - page), 0);

	erase();
	draw_line(0, strsep(&rest, "\n"));
	mvchgat(0, 0, -1, A_REVERSE, 0, NULL);
	for (int row = -first_row; row < page && (line = strsep(&rest, "\n")); row++)
		if (row >= 0)
			draw_line(row + 1, line);
	draw_line(page + 1, rows > page ? "q quits, arrows scroll   # live  + cached  | peak" :
					  "q quits   # live  + cached  | peak");
	refresh();
	free(text);
	return first_row;
}

static int scroll_by(int key)
{
	switch (key) {
	case KEY_UP:
		return -1;
	case KEY_DOWN:
		return 1;
	case KEY_PPAGE:
		return 2 - LINES;
	case KEY_NPAGE:
		return LINES - 2;
	default:
		return 0;
	}
}

/* Takes over ledger, the first reading. */
static accel_status watch(const char *device, struct ledger *ledger)
{
	accel_status status = ACCEL_OK;
	int first_row = 0;

	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	timeout(interval * 1000);
	while (!status) {
		int key;

		first_row = draw(ledger, first_row);
		ledger_free(ledger);
		key = getch();
		if (key == 'q' || key == 'Q' || (key == ERR && !isatty(STDIN_FILENO)))
			break;
		first_row += scroll_by(key);
		status = ledger_read(device, ledger);
	}
	endwin();
	return status;
}

/* Takes over ledger, the first reading. */
static accel_status print_readings(const char *device, struct ledger *ledger)
{
	accel_status status = ACCEL_OK;

	for (unsigned int printed = 1; !status; printed++) {
		if (json_output)
			json_print_line(stdout, ledger_to_json(ledger));
		else
			print_ledger(ledger, stdout, 0);
		ledger_free(ledger);
		if (printed >= readings || fflush(stdout))
			break;
		napms(interval * 1000);
		if (!json_output)
			putchar('\n');
		status = ledger_read(device, ledger);
	}
	return status;
}

static int top(char **operands)
{
	const char *terminal = getenv("TERM") ?: "dumb";
	char node[ACCEL_NODE_NAME_SIZE];
	const char *device = operands[0] ? node : NULL;
	SCREEN *screen = NULL;
	struct ledger ledger;
	accel_status status;

	if ((device && node_resolve(operands[0], node)) || ledger_read(device, &ledger))
		return library_failure();
	if (!json_output && !readings && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) &&
	    strcmp(terminal, "dumb") != 0)
		screen = newterm(NULL, stdout, stdin);
	status = screen ? watch(device, &ledger) : print_readings(device, &ledger);
	if (screen)
		delscreen(screen);
	return status ? library_failure() : 0;
}

static const struct cli_option options[] = {
	{ "interval", OPTION_SECONDS, &interval, "SECONDS", "between readings; 1 by default" },
	{ "count", OPTION_COUNT, &readings, "N", "print N readings as plain text, and end" },
	{ "json", OPTION_FLAG, &json_output, NULL, "print each reading as one line of JSON" },
	{ 0 },
};

const struct command top_command = {
	.name = "top",
	.operands = "[DEVICE]",
	.summary = "Watch devices, slices and processes against their limits",
	.details =
		"Into a pipe it prints one reading. In a bar, # is live memory, + is cached and\n"
		"| is the peak. A row with no limit is drawn against the one above it.",
	.options = options,
	.max_operands = 1,
	.run = top,
};
