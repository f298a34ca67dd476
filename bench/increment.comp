// SPDX-License-Identifier: MIT
#version 450
#extension GL_EXT_buffer_reference : require

layout(local_size_x = 1) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Counter { uint value; };
layout(push_constant) uniform Arguments { Counter counter; };

void main()
{
	counter.value++;
}
