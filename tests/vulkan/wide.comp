// SPDX-License-Identifier: MIT
#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types : require

layout(local_size_x = 1) in;
layout(buffer_reference, buffer_reference_align = 8) buffer Values {
	uint64_t wide;
	float16_t half_float;
	uint8_t byte;
};
layout(push_constant) uniform Arguments { Values values; };

void main()
{
	values.wide *= 3ul;
	values.half_float += float16_t(1);
	values.byte += uint8_t(2);
}
