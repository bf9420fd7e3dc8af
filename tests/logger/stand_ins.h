// Objects with Microsoft's interfaces and no device behind them.
#pragma once

#include <wsl/winadapter.h>
#include <directx/d3d12.h>

#include <algorithm>

template <class Interface>
class StandIn : public Interface {
public:
    virtual ~StandIn() {
        if (private_data_) private_data_->Release();
    }
    HRESULT QueryInterface(REFIID, void**) override { return E_NOINTERFACE; }
    ULONG AddRef() override { return 1; }
    ULONG Release() override { return 1; }
    HRESULT GetPrivateData(REFGUID, UINT*, void*) override { return E_NOTIMPL; }
    HRESULT SetPrivateData(REFGUID, UINT, const void*) override { return E_NOTIMPL; }
    HRESULT SetPrivateDataInterface(REFGUID, const IUnknown* data) override {
        if (private_data_) private_data_->Release();
        (private_data_ = const_cast<IUnknown*>(data))->AddRef();
        return S_OK;
    }
    HRESULT SetName(LPCWSTR) override { return S_OK; }
    HRESULT GetDevice(REFIID, void**) override { return E_NOTIMPL; }

private:
    IUnknown* private_data_ = nullptr;
};

struct Heap : StandIn<ID3D12Heap> {
    D3D12_HEAP_DESC GetDesc() override { return {}; }
};

struct List : StandIn<ID3D12CommandList> {
    D3D12_COMMAND_LIST_TYPE GetType() override { return D3D12_COMMAND_LIST_TYPE_DIRECT; }
};

struct Resource : StandIn<ID3D12Resource> {
    UINT64 address = 0;
    HRESULT Map(UINT, const D3D12_RANGE*, void**) override { return E_NOTIMPL; }
    void Unmap(UINT, const D3D12_RANGE*) override {}
    D3D12_RESOURCE_DESC GetDesc() override { return {}; }
    D3D12_GPU_VIRTUAL_ADDRESS GetGPUVirtualAddress() override { return address; }
    HRESULT WriteToSubresource(UINT, const D3D12_BOX*, const void*, UINT, UINT) override { return E_NOTIMPL; }
    HRESULT ReadFromSubresource(void*, UINT, UINT, UINT, const D3D12_BOX*) override { return E_NOTIMPL; }
    HRESULT GetHeapProperties(D3D12_HEAP_PROPERTIES*, D3D12_HEAP_FLAGS*) override { return E_NOTIMPL; }
};

// The logger takes any type of device, so this one has only the calls that it makes.
struct Device {
    HRESULT CheckFeatureSupport(D3D12_FEATURE feature, void* data, UINT) {
        if (feature == D3D12_FEATURE_D3D12_OPTIONS)
            static_cast<D3D12_FEATURE_DATA_D3D12_OPTIONS*>(data)->ResourceHeapTier = D3D12_RESOURCE_HEAP_TIER_2;
        return S_OK;
    }
    // Every texture takes 3 MiB, which no estimate would give. A width of 0 is refused.
    D3D12_RESOURCE_ALLOCATION_INFO GetResourceAllocationInfo(UINT, UINT, const D3D12_RESOURCE_DESC* desc) {
        if (!desc->Width) return {~UINT64(0), 65536};
        const bool buffer = desc->Dimension == D3D12_RESOURCE_DIMENSION_BUFFER;
        return {buffer ? (desc->Width + 65535) / 65536 * 65536 : 3 << 20, 65536};
    }
    D3D12_RESOURCE_ALLOCATION_INFO GetResourceAllocationInfo2(UINT, UINT, const D3D12_RESOURCE_DESC1*,
                                                              D3D12_RESOURCE_ALLOCATION_INFO1*) {
        return {131072, 65536};
    }
    // Two slices, each of 8x8, 4x4, 2x2 and 1x1 tiles and a tail of two tiles for eight more mips.
    void GetResourceTiling(ID3D12Resource*, UINT* tiles, D3D12_PACKED_MIP_INFO* packed,
                           D3D12_TILE_SHAPE* shape, UINT* count, UINT, D3D12_SUBRESOURCE_TILING* out) {
        const UINT starts[] = {0, 64, 80, 84};
        *tiles = 2 * 87, *packed = {4, 8, 2, 85}, *shape = {256, 256, 1};
        *count = std::min(*count, 24u);
        for (UINT i = 0; i < *count; ++i) {
            const UINT mip = i % 12, side = 8 >> mip;
            out[i] = mip < 4 ? D3D12_SUBRESOURCE_TILING{side, UINT16(side), 1, i / 12 * 87 + starts[mip]}
                             : D3D12_SUBRESOURCE_TILING{0, 0, 0, D3D12_PACKED_TILE};
        }
    }
};
