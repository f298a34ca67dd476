/* SPDX-License-Identifier: MIT */
/* The input of an ImageNet model. Both the kernels and the C code include this file. */
#ifndef SHAPE_H
#define SHAPE_H

#define SIDE 224
#define CHANNELS 3

#define CHANNEL_MEAN(channel) ((channel) == 0 ? 0.485f : (channel) == 1 ? 0.456f : 0.406f)
#define CHANNEL_DEVIATION(channel) ((channel) == 0 ? 0.229f : (channel) == 1 ? 0.224f : 0.225f)

#endif
