// SPDX-License-Identifier: MIT
/* Decoding PNG and JPEG files straight into a frame. */
#include "pipeline.h"

#include <fcntl.h>
#include <limits.h>
#include <png.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <turbojpeg.h>

struct image {
	const char *path;
	unsigned char *bytes;
	size_t size;
	size_t max_pixels;
	struct frame *frame; /* NULL to read only the header */
};

const char *printable(const char *path)
{
	static char text[PATH_MAX];

	snprintf(text, sizeof(text), "%s", path);
	for (char *c = text; *c; c++)
		if ((unsigned char)*c < ' ' || *c == 0x7f)
			*c = '?';
	return text;
}

static _Noreturn void refuse(const struct image *image, const char *what, const char *detail)
{
	errx(EXIT_FAILURE, "%s: %s%s", printable(image->path), what, detail);
}

static size_t accept_size(const struct image *image, uint32_t width, uint32_t height)
{
	uint64_t pixels = (uint64_t)width * height;

	if (!pixels)
		refuse(image, "the file holds no image", "");
	if (pixels > image->max_pixels)
		errx(EXIT_FAILURE, "%s: %u x %u pixels are over the limit of %zu",
		     printable(image->path), width, height, image->max_pixels);
	if (image->frame) {
		image->frame->width = width;
		image->frame->height = height;
	}
	return pixels;
}

static size_t read_png(const struct image *image)
{
	png_image png = { .version = PNG_IMAGE_VERSION };
	size_t pixels;

	if (!png_image_begin_read_from_memory(&png, image->bytes, image->size))
		refuse(image, "cannot decode this PNG file: ", png.message);
	pixels = accept_size(image, png.width, png.height);
	png.format = PNG_FORMAT_RGBA;
	/* Otherwise 16-bit samples are taken for linear light, and come out brighter. */
	png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
	if (image->frame && !png_image_finish_read(&png, NULL, image->frame->pixels, 0, NULL))
		refuse(image, "cannot decode this PNG file: ", png.message);
	png_image_free(&png);
	return pixels;
}

static size_t read_jpeg(const struct image *image)
{
	int width = 0, height = 0, sampling, colours;
	tjhandle decoder = tjInitDecompress();
	size_t pixels;

	if (!decoder || tjDecompressHeader3(decoder, image->bytes, image->size, &width, &height,
					    &sampling, &colours))
		refuse(image, "cannot decode this JPEG file: ", tjGetErrorStr2(decoder));
	pixels = accept_size(image, width, height);
	if (image->frame &&
	    tjDecompress2(decoder, image->bytes, image->size, image->frame->pixels[0], width, 0,
			  height, TJPF_RGBA, TJFLAG_STOPONWARNING))
		refuse(image, "cannot decode this JPEG file: ", tjGetErrorStr2(decoder));
	tjDestroy(decoder);
	return pixels;
}

static bool starts_with(const struct image *image, const char *magic)
{
	return image->size >= strlen(magic) && !memcmp(image->bytes, magic, strlen(magic));
}

static size_t read_image(struct image *image)
{
	int fd = open(image->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat file;
	size_t pixels;

	if (fd < 0 || fstat(fd, &file))
		refuse(image, "", strerror(errno));
	if (!S_ISREG(file.st_mode))
		refuse(image, "not a regular file", "");
	if (!file.st_size)
		refuse(image, "the file is empty", "");
	image->size = file.st_size;
	image->bytes = mmap(NULL, image->size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (image->bytes == MAP_FAILED)
		refuse(image, "", strerror(errno));
	close(fd);

	if (starts_with(image, "\x89PNG"))
		pixels = read_png(image);
	else if (starts_with(image, "\xff\xd8"))
		pixels = read_jpeg(image);
	else
		refuse(image, "not a PNG or JPEG file", "");
	munmap(image->bytes, image->size);
	return pixels;
}

size_t image_pixels(const char *path)
{
	return read_image(&(struct image){ .path = path, .max_pixels = MAX_PIXELS });
}

void image_decode(const char *path, struct frame *frame, size_t max_pixels)
{
	read_image(&(struct image){ .path = path, .max_pixels = max_pixels, .frame = frame });
}
