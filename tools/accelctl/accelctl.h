/* SPDX-License-Identifier: MIT */
/* What a command's file needs. */
#ifndef ACCELCTL_H
#define ACCELCTL_H

#include "cli.h"
#include "devices.h"
#include "jsonout.h"
#include "table.h"
#include "text.h"

extern const struct command list_command;
extern const struct command info_command;
extern const struct command replay_command;

const char *kind_name(accel_device_kind kind);
const char *link_name(accel_link_type link);
/* Adds every property to an object; list and info print the same one. */
void device_to_json(json_object *object, const accel_device_properties *device);

#endif
