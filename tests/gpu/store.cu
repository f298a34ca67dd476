// SPDX-License-Identifier: MIT
__constant__ unsigned int value;

extern "C" __global__ void store(unsigned int *address)
{
	*address = value;
}
