"""The JSON that D3D12MA and VMA write: finding it, mending it, and turning it into rows."""
