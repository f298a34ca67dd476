// SPDX-License-Identifier: MIT
#version 450
#extension GL_EXT_buffer_reference : require

layout(local_size_x = 1) in;
layout(constant_id = 0) const uint times = 1;
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(push_constant) uniform Arguments { Words words; uint amount; };

void main()
{
	words.at[gl_WorkGroupID.x] += amount * times;
}
