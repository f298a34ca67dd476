// SPDX-License-Identifier: MIT
#include "pci.h"
#include "util.h"

#include <fcntl.h>
#include <pciaccess.h>
#include <unistd.h>
#include <xf86drm.h>

#define MAX_DRM_DEVICES 256

#define COPY(field, text) snprintf(field, sizeof(field), "%s", (text) ?: "")

static bool is_at(const char *address, int domain, int bus, int device, int function)
{
	char text[32];

	snprintf(text, sizeof(text), "%04x:%02x:%02x.%x", domain, bus, device, function);
	return !strcmp(text, address);
}

struct pci_names pci_get_names(const char *address)
{
	struct pci_device_iterator *iterator;
	struct pci_names names = { 0 };
	struct pci_device *device;

	if (!*address || pci_system_init())
		return names;
	iterator = pci_slot_match_iterator_create(NULL);
	while ((device = pci_device_next(iterator))) {
		if (is_at(address, device->domain, device->bus, device->dev, device->func)) {
			COPY(names.vendor, pci_device_get_vendor_name(device));
			COPY(names.device, pci_device_get_device_name(device));
		}
	}
	pci_iterator_destroy(iterator);
	pci_system_cleanup();
	return names;
}

static void read_driver(struct drm_info *info)
{
	int fd = open(*info->render_node ? info->render_node : info->primary_node,
		      O_RDONLY | O_CLOEXEC);
	drmVersionPtr version;

	if (fd < 0)
		return;
	version = drmGetVersion(fd);
	if (version)
		COPY(info->driver, version->name);
	drmFreeVersion(version);
	close(fd);
}

struct drm_info drm_get_info(const char *address)
{
	drmDevicePtr devices[MAX_DRM_DEVICES];
	struct drm_info info = { 0 };
	int count = *address ? drmGetDevices2(0, devices, ARRAY_SIZE(devices)) : 0;

	for (int i = 0; i < count; i++) {
		drmDevicePtr device = devices[i];
		drmPciBusInfoPtr bus = device->businfo.pci;

		if (device->bustype != DRM_BUS_PCI ||
		    !is_at(address, bus->domain, bus->bus, bus->dev, bus->func))
			continue;
		if (device->available_nodes & 1 << DRM_NODE_PRIMARY)
			COPY(info.primary_node, device->nodes[DRM_NODE_PRIMARY]);
		if (device->available_nodes & 1 << DRM_NODE_RENDER)
			COPY(info.render_node, device->nodes[DRM_NODE_RENDER]);
		read_driver(&info);
	}
	drmFreeDevices(devices, count);
	return info;
}
