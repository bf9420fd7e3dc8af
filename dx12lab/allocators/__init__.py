"""Allocators: TLSF, linear and the pools of D3D12MA; replaying requests; packing lifetimes."""
