// SPDX-License-Identifier: MIT
/* A display driver reads a region's dma-buf through a kernel mapping. Needs cirrus-vga. */
#include <drm.h>
#include <glob.h>

#include "fixture.h"

#define WIDTH 640
#define HEIGHT 480
#define PITCH (2 * WIDTH)
#define SIZE (HEIGHT * PITCH)

static int open_cirrus(const char *file)
{
	char pattern[128];
	glob_t found;

	sprintf(pattern, "/sys/bus/pci/drivers/cirrus*/0000:*/%s", file);
	CHECK(!glob(pattern, 0, NULL, &found));
	if (!strncmp(file, "drm/", 4))
		sprintf(pattern, "/dev/dri%s", strrchr(found.gl_pathv[0], '/'));
	else
		strcpy(pattern, found.gl_pathv[0]);
	return MUST(open(pattern, O_RDWR));
}

static void show(int card, uint32_t handle)
{
	struct drm_mode_fb_cmd fb = { 0, WIDTH, HEIGHT, PITCH, 16, 16, handle };
	uint32_t connector;
	struct drm_mode_crtc crtc = {
		.set_connectors_ptr = (uintptr_t)&connector,
		.count_connectors = 1,
		.mode_valid = 1,
		.mode = { 25175, WIDTH, 656, 752, 800, 0, HEIGHT, 490, 492, 525 },
	};
	struct drm_mode_card_res resources = {
		.crtc_id_ptr = (uintptr_t)&crtc.crtc_id,
		.connector_id_ptr = (uintptr_t)&connector,
		.count_crtcs = 1,
		.count_connectors = 1,
	};

	MUST(call(card, DRM_IOCTL_MODE_GETRESOURCES, &resources));
	MUST(call(card, DRM_IOCTL_MODE_ADDFB, &fb));
	crtc.fb_id = fb.fb_id;
	MUST(call(card, DRM_IOCTL_MODE_SETCRTC, &crtc));
}

TEST_F(kaccel, a_region_reaches_the_screen)
{
	int region = region_create(client, SIZE), card = open_cirrus("drm/card*");
	uint16_t *pixels = map(region, SIZE, RW);
	struct drm_prime_handle prime = {};

	for (int i = 0; i < WIDTH * HEIGHT; i++)
		pixels[i] = i % 65521;
	ASSERT_EQ(0, region_pin(region, NULL));
	prime.fd = MUST(CALL(region, REGION_DMABUF, region_dmabuf));
	ASSERT_EQ(0, call(card, DRM_IOCTL_PRIME_FD_TO_HANDLE, &prime));
	show(card, prime.handle);
	EXPECT_EQ(0, memcmp(pixels, map(open_cirrus("resource0"), SIZE, PROT_READ), SIZE));

	close(card);
	close(prime.fd);
	close(region);
	EVENTUALLY(!device_counter(&dev, KACCEL_MEM_PINNED).used);
}

TEST_HARNESS_MAIN
