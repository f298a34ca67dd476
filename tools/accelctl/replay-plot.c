// SPDX-License-Identifier: MIT
/* Live and reserved bytes as an SVG chart. Coordinates are integers, which no locale alters. */
#include "replay-plot.h"
#include "accelctl.h"

#include <inttypes.h>

enum {
	LEFT = 90,
	TOP = 70,
	WIDTH = PLOT_MAX_SAMPLES,
	HEIGHT = 320,
	RIGHT = LEFT + WIDTH,
	BOTTOM = TOP + HEIGHT,
	MAX_TICKS = 8,
};

#define LIVE_COLOUR "#1f6fb2"
#define RESERVED_COLOUR "#f2b866"
#define LIMIT_COLOUR "#b3261e"

static int y_of(uint64_t bytes, uint64_t top)
{
	return BOTTOM - (int)((double)bytes / top * HEIGHT + 0.5);
}

static void write_title(FILE *out, const char *title)
{
	char *text = text_escape(title, TEXT_UTF8);

	fprintf(out, "<text x='%d' y='26' font-size='16' font-weight='bold'>", LEFT);
	for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
		if (*c == '<' || *c == '>' || *c == '&')
			fprintf(out, "&#%d;", *c);
		else
			fputc(*c < ' ' ? '?' : *c, out);
	}
	fputs("</text>\n", out);
	free(text);
}

static void write_key(FILE *out, int x, const char *colour, const char *name, uint64_t peak)
{
	fprintf(out, "<rect x='%d' y='41' width='12' height='12' fill='%s'/>\n", x, colour);
	fprintf(out, "<text x='%d' y='52'>%s, peak %s</text>\n", x + 18, name, SIZE_TEXT(peak));
}

static void write_area(FILE *out, const struct plot *plot, uint64_t top, bool reserved)
{
	fprintf(out, "<path fill='%s' d='M%d %d", reserved ? RESERVED_COLOUR : LIVE_COLOUR, LEFT,
		BOTTOM);
	for (size_t i = 0; i < plot->num_samples; i++) {
		const struct sample *sample = &plot->samples[i];

		fprintf(out, "V%dH%zu", y_of(reserved ? sample->reserved : sample->live, top),
			LEFT + (i + 1) * WIDTH / plot->num_samples);
	}
	fprintf(out, "V%dZ'/>\n", BOTTOM);
}

static void write_byte_axis(FILE *out, uint64_t step, uint64_t top)
{
	for (uint64_t bytes = 0; bytes <= top; bytes += step) {
		int y = y_of(bytes, top);

		fprintf(out, "<path d='M%d %dH%d' stroke='black' stroke-opacity='0.15'/>\n", LEFT,
			y, RIGHT);
		fprintf(out, "<text x='%d' y='%d' text-anchor='end'>%s</text>\n", LEFT - 8, y + 4,
			SIZE_TEXT(bytes));
	}
}

static void write_event_axis(FILE *out, uint64_t events)
{
	uint64_t step = 1;

	/* 1, 2, 5, 10... */
	for (int i = 0; events / step > MAX_TICKS; i++)
		step = i % 3 == 1 ? step / 2 * 5 : step * 2;
	for (uint64_t event = 0; event <= events; event += step) {
		int x = LEFT + event * WIDTH / MAX(events, 1);

		fprintf(out, "<path d='M%d %dv5' stroke='black'/>\n", x, BOTTOM);
		fprintf(out, "<text x='%d' y='%d' text-anchor='middle'>%" PRIu64 "</text>\n", x,
			BOTTOM + 20, event);
	}
	fprintf(out,
		"<text x='%d' y='%d' text-anchor='middle'>time, in allocations and frees</text>\n",
		LEFT + WIDTH / 2, BOTTOM + 42);
}

void plot_write(FILE *out, const struct plot *plot)
{
	/* A limit far above would squash the rest. */
	bool with_limit = plot->limit / 2 <= plot->peak.reserved;
	uint64_t highest = MAX(plot->peak.reserved, with_limit ? plot->limit : 0), step = 1, top;

	while (highest / step >= MAX_TICKS)
		step *= 2;
	top = (highest / step + 1) * step;

	fprintf(out,
		"<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
		"font-family='sans-serif' font-size='13'>\n"
		"<rect width='100%%' height='100%%' fill='white'/>\n",
		RIGHT + 40, BOTTOM + 56);
	write_title(out, plot->title);
	write_key(out, LEFT, LIVE_COLOUR, "live", plot->peak.live);
	write_key(out, LEFT + 200, RESERVED_COLOUR, "reserved", plot->peak.reserved);
	write_area(out, plot, top, true);
	write_area(out, plot, top, false);
	write_byte_axis(out, step, top);
	write_event_axis(out, plot->num_events);
	if (with_limit)
		fprintf(out,
			"<path d='M%d %dH%d' stroke='" LIMIT_COLOUR "' stroke-dasharray='6 4'/>\n"
			"<text x='%d' y='52' text-anchor='end' fill='" LIMIT_COLOUR
			"'>limit %s</text>\n",
			LEFT, y_of(plot->limit, top), RIGHT, RIGHT, SIZE_TEXT(plot->limit));
	fputs("</svg>\n", out);
}
