// A small Direct3D 12 program that logs itself. It aliases two render targets, fragments a pool of
// meshes, defragments it with real copies, checks their content, and leaks one texture.
//
//   small_engine LOG [--forget-clear]
#define INITGUID
#ifdef _WIN32
#include <d3d12.h>
#else
#define WIDL_EXPLICIT_AGGREGATE_RETURNS  // or calls that return a structure crash in vkd3d
#define NOMINMAX
#include <vkd3d_utils.h>
#endif

#include "dx12lab_log.h"

#include <cstdio>
#include <cstring>
#include <memory>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr UINT64 MiB = 1 << 20;
constexpr int kHeaps = 4, kSlots = 8;

struct Releaser {
    void operator()(IUnknown* object) const { object->Release(); }
};
template <class Object>
using Com = std::unique_ptr<Object, Releaser>;

void Check(HRESULT result) {
    if (SUCCEEDED(result)) return;
    std::fprintf(stderr, "Direct3D failed with 0x%08x\n", unsigned(result));
    std::exit(1);
}

template <class Object, class Call>
Com<Object> Make(Call call) {
    void* object = nullptr;
    Check(call(&object));
    return Com<Object>(static_cast<Object*>(object));
}

D3D12_RESOURCE_DESC Buffer(UINT64 bytes) {
    return {D3D12_RESOURCE_DIMENSION_BUFFER, 0, bytes, 1, 1, 1, DXGI_FORMAT_UNKNOWN, {1, 0},
            D3D12_TEXTURE_LAYOUT_ROW_MAJOR, D3D12_RESOURCE_FLAG_NONE};
}

D3D12_RESOURCE_DESC Texture(UINT width, UINT height, DXGI_FORMAT format, D3D12_RESOURCE_FLAGS flags) {
    return {D3D12_RESOURCE_DIMENSION_TEXTURE2D, 0, width, height, 1, 1, format, {1, 0},
            D3D12_TEXTURE_LAYOUT_UNKNOWN, flags};
}

class Engine {
public:
    explicit Engine([[maybe_unused]] const char* log) {
        device_ = Make<ID3D12Device>([](void** out) {
            return D3D12CreateDevice(nullptr, D3D_FEATURE_LEVEL_11_0, IID_ID3D12Device, out);
        });
        DX12LAB(Open(log, device_.get(), "small_engine"));
        const auto direct = D3D12_COMMAND_LIST_TYPE_DIRECT;
        queue_ = Make<ID3D12CommandQueue>([&](void** out) {
            const D3D12_COMMAND_QUEUE_DESC desc{direct, 0, D3D12_COMMAND_QUEUE_FLAG_NONE, 0};
            return device_->CreateCommandQueue(&desc, IID_ID3D12CommandQueue, out);
        });
        allocator_ = Make<ID3D12CommandAllocator>([&](void** out) {
            return device_->CreateCommandAllocator(direct, IID_ID3D12CommandAllocator, out);
        });
        list_ = Make<ID3D12GraphicsCommandList>([&](void** out) {
            return device_->CreateCommandList(0, direct, allocator_.get(), nullptr,
                                              IID_ID3D12GraphicsCommandList, out);
        });
        fence_ = Make<ID3D12Fence>([&](void** out) {
            return device_->CreateFence(0, D3D12_FENCE_FLAG_NONE, IID_ID3D12Fence, out);
        });
        views_ = Make<ID3D12DescriptorHeap>([&](void** out) {
            const D3D12_DESCRIPTOR_HEAP_DESC desc{D3D12_DESCRIPTOR_HEAP_TYPE_RTV, 1,
                                                  D3D12_DESCRIPTOR_HEAP_FLAG_NONE, 0};
            return device_->CreateDescriptorHeap(&desc, IID_ID3D12DescriptorHeap, out);
        });
    }

    Com<ID3D12Heap> Heap(UINT64 bytes, D3D12_HEAP_FLAGS flags,
                         [[maybe_unused]] const std::wstring& name,
                         [[maybe_unused]] const char* pool) {
        D3D12_HEAP_DESC desc{bytes, {}, 0, flags};
        desc.Properties.Type = D3D12_HEAP_TYPE_DEFAULT;
        auto heap = Make<ID3D12Heap>(
            [&](void** out) { return device_->CreateHeap(&desc, IID_ID3D12Heap, out); });
        DX12LAB(CreateHeap(&desc, heap.get(), name, pool));
        return heap;
    }

    // With a `source`, the new resource is the destination of its move.
    Com<ID3D12Resource> Placed(ID3D12Heap* heap, UINT64 offset, const D3D12_RESOURCE_DESC& desc,
                               D3D12_RESOURCE_STATES state,
                               [[maybe_unused]] const std::wstring& name,
                               ID3D12Resource* source = nullptr) {
        auto resource = Make<ID3D12Resource>([&](void** out) {
            return device_->CreatePlacedResource(heap, offset, &desc, state, nullptr,
                                                 IID_ID3D12Resource, out);
        });
        if (source) DX12LAB(Move(source, heap, offset, resource.get()));
        else DX12LAB(CreatePlacedResource(device_.get(), heap, offset, &desc, resource.get(), name));
        return resource;
    }

    Com<ID3D12Resource> Committed(D3D12_HEAP_TYPE type, const D3D12_RESOURCE_DESC& desc,
                                  D3D12_RESOURCE_STATES state, [[maybe_unused]] const wchar_t* name) {
        D3D12_HEAP_PROPERTIES memory{};
        memory.Type = type;
        auto resource = Make<ID3D12Resource>([&](void** out) {
            return device_->CreateCommittedResource(&memory, D3D12_HEAP_FLAG_NONE, &desc, state,
                                                    nullptr, IID_ID3D12Resource, out);
        });
        DX12LAB(CreateCommittedResource(device_.get(), &memory, D3D12_HEAP_FLAG_NONE, &desc,
                                        resource.get(), name));
        return resource;
    }

    void Activate(ID3D12Resource* before, ID3D12Resource* after) {
        D3D12_RESOURCE_BARRIER barrier{};
        barrier.Type = D3D12_RESOURCE_BARRIER_TYPE_ALIASING;
        barrier.Aliasing = {before, after};
        list_->ResourceBarrier(1, &barrier);
        DX12LAB(ResourceBarrier(list_.get(), 1, &barrier));
    }

    void Transition(ID3D12Resource* resource, D3D12_RESOURCE_STATES from, D3D12_RESOURCE_STATES to) {
        D3D12_RESOURCE_BARRIER barrier{};
        barrier.Transition = {resource, D3D12_RESOURCE_BARRIER_ALL_SUBRESOURCES, from, to};
        list_->ResourceBarrier(1, &barrier);
        DX12LAB(ResourceBarrier(list_.get(), 1, &barrier));
    }

    void Clear(ID3D12Resource* target) {
        const D3D12_CPU_DESCRIPTOR_HANDLE view = views_->GetCPUDescriptorHandleForHeapStart();
        const float grey[] = {0.5f, 0.5f, 0.5f, 1.0f};
        device_->CreateRenderTargetView(target, nullptr, view);
        list_->ClearRenderTargetView(view, grey, 0, nullptr);
        DX12LAB(Clear(list_.get(), target));
    }

    // Stands for a pass that reads one target and draws into a corner of another.
    void Blend(ID3D12Resource* into, ID3D12Resource* from) {
        const auto target = D3D12_RESOURCE_STATE_RENDER_TARGET;
        const D3D12_TEXTURE_COPY_LOCATION dst{into, D3D12_TEXTURE_COPY_TYPE_SUBRESOURCE_INDEX, {}};
        const D3D12_TEXTURE_COPY_LOCATION src{from, D3D12_TEXTURE_COPY_TYPE_SUBRESOURCE_INDEX, {}};
        const D3D12_BOX corner{0, 0, 0, 64, 64, 1};
        Transition(into, target, D3D12_RESOURCE_STATE_COPY_DEST);
        Transition(from, target, D3D12_RESOURCE_STATE_COPY_SOURCE);
        list_->CopyTextureRegion(&dst, 0, 0, 0, &src, &corner);
        DX12LAB(CopyTextureRegion(list_.get(), &dst, 0, 0, 0, &src, &corner));
        Transition(into, D3D12_RESOURCE_STATE_COPY_DEST, target);
        Transition(from, D3D12_RESOURCE_STATE_COPY_SOURCE, target);
    }

    void Copy(ID3D12Resource* dst, ID3D12Resource* src) {
        list_->CopyResource(dst, src);
        DX12LAB(CopyResource(list_.get(), dst, src));
    }

    void Marker([[maybe_unused]] const char* name) { DX12LAB(SetMarker(list_.get(), name)); }

    void ExecuteAndWait() {
        ID3D12CommandList* lists[] = {list_.get()};
        Check(list_->Close());
        queue_->ExecuteCommandLists(1, lists);
        DX12LAB(ExecuteCommandLists(1, lists));
        Check(queue_->Signal(fence_.get(), ++submitted_));
        while (fence_->GetCompletedValue() < submitted_) std::this_thread::yield();
        Check(allocator_->Reset());
        Check(list_->Reset(allocator_.get(), nullptr));
    }

private:
    Com<ID3D12Device> device_;
    Com<ID3D12CommandQueue> queue_;
    Com<ID3D12CommandAllocator> allocator_;
    Com<ID3D12GraphicsCommandList> list_;
    Com<ID3D12Fence> fence_;
    Com<ID3D12DescriptorHeap> views_;
    UINT64 submitted_ = 0;
};

// Ambient occlusion and bloom are never needed at once, so they share their memory.
class Renderer {
public:
    Renderer(Engine& engine, bool forget_clear) : engine_(engine), forget_clear_(forget_clear) {
        const auto desc = Texture(1024, 1024, DXGI_FORMAT_R8G8B8A8_UNORM,
                                  D3D12_RESOURCE_FLAG_ALLOW_RENDER_TARGET);
        const auto state = D3D12_RESOURCE_STATE_RENDER_TARGET;
        heap_ = engine.Heap(10 * MiB, D3D12_HEAP_FLAG_ALLOW_ONLY_RT_DS_TEXTURES, L"Targets", "targets");
        scene_ = engine.Placed(heap_.get(), 0, desc, state, L"Scene colour");
        occlusion_ = engine.Placed(heap_.get(), 5 * MiB, desc, state, L"Ambient occlusion");
        bloom_ = engine.Placed(heap_.get(), 5 * MiB, desc, state, L"Bloom");
    }

    void Frame() {
        engine_.Marker("Scene");
        engine_.Activate(nullptr, scene_.get());
        engine_.Clear(scene_.get());
        engine_.Marker("Ambient occlusion");
        engine_.Activate(nullptr, occlusion_.get());
        engine_.Clear(occlusion_.get());
        engine_.Blend(scene_.get(), occlusion_.get());
        engine_.Marker("Bloom");
        engine_.Activate(occlusion_.get(), bloom_.get());
        if (!forget_clear_) engine_.Clear(bloom_.get());
        engine_.Blend(bloom_.get(), scene_.get());
        engine_.ExecuteAndWait();
        DX12LAB(Present());
    }

private:
    Engine& engine_;
    bool forget_clear_;
    Com<ID3D12Heap> heap_;
    Com<ID3D12Resource> scene_, occlusion_, bloom_;
};

// Meshes of 1,000,000 bytes in slots of 1 MiB. Each is filled with its own number.
class Meshes {
public:
    explicit Meshes(Engine& engine) : engine_(engine) {
        auto staging = engine.Committed(D3D12_HEAP_TYPE_UPLOAD, desc_,
                                        D3D12_RESOURCE_STATE_GENERIC_READ, L"Staging");
        for (int number = 0; number < kHeaps * kSlots; ++number) {
            if (number % kSlots == 0)
                heaps_.push_back(engine.Heap(kSlots * MiB, D3D12_HEAP_FLAG_ALLOW_ONLY_BUFFERS,
                                             L"Meshes " + std::to_wstring(heaps_.size()), "meshes"));
            meshes_.push_back(engine.Placed(heaps_.back().get(), number % kSlots * MiB, desc_,
                                            D3D12_RESOURCE_STATE_COPY_DEST,
                                            L"Mesh " + std::to_wstring(number)));
            void* bytes = nullptr;
            Check(staging->Map(0, nullptr, &bytes));
            std::memset(bytes, number + 1, desc_.Width);
            staging->Unmap(0, nullptr);
            Fill(meshes_.back().get(), staging.get());
            engine.ExecuteAndWait();
        }
    }

    void KeepEveryFourth() {
        for (size_t number = 0; number < meshes_.size(); ++number)
            if (number % 4) meshes_[number].reset();
    }

    // Moves the last heap's meshes into the holes of the first, and releases it.
    void EmptyLastHeap() {
        std::vector<Com<ID3D12Resource>> sources;
        for (size_t number = (heaps_.size() - 1) * kSlots; number < heaps_.size() * kSlots; number += 4) {
            hole_ += hole_ % 4 == 3 ? 2 : 1;
            auto moved = engine_.Placed(heaps_[0].get(), hole_ * MiB, desc_,
                                        D3D12_RESOURCE_STATE_COPY_DEST, L"", meshes_[number].get());
            Fill(moved.get(), meshes_[number].get());
            sources.push_back(std::move(meshes_[number]));
            meshes_[number] = std::move(moved);
        }
        engine_.ExecuteAndWait();
        for (size_t number = (heaps_.size() - 1) * kSlots; number < heaps_.size() * kSlots; number += 4)
            DX12LAB(UpdateDescriptors(meshes_[number].get()));
        sources.clear();
        heaps_.pop_back();
    }

    bool Intact() {
        auto readback = engine_.Committed(D3D12_HEAP_TYPE_READBACK, desc_,
                                          D3D12_RESOURCE_STATE_COPY_DEST, L"Readback");
        bool intact = true;
        for (size_t number = 0; number < meshes_.size(); number += 4) {
            engine_.Copy(readback.get(), meshes_[number].get());
            engine_.ExecuteAndWait();
            void* bytes = nullptr;
            Check(readback->Map(0, nullptr, &bytes));
            const std::string expected(desc_.Width, char(number + 1));
            intact &= std::memcmp(bytes, expected.data(), expected.size()) == 0;
            readback->Unmap(0, nullptr);
        }
        return intact;
    }

private:
    void Fill(ID3D12Resource* mesh, ID3D12Resource* from) {
        engine_.Activate(nullptr, mesh);
        engine_.Copy(mesh, from);
        engine_.Transition(mesh, D3D12_RESOURCE_STATE_COPY_DEST, D3D12_RESOURCE_STATE_COPY_SOURCE);
    }

    Engine& engine_;
    const D3D12_RESOURCE_DESC desc_ = Buffer(1'000'000);
    std::vector<Com<ID3D12Heap>> heaps_;
    std::vector<Com<ID3D12Resource>> meshes_;
    UINT64 hole_ = 0;
};

bool PlayLevel(Engine& engine, Renderer& renderer) {
    DX12LAB(SetMarker("load level"));
    Meshes meshes(engine);
    const auto decal = Texture(512, 512, DXGI_FORMAT_R8G8B8A8_UNORM, D3D12_RESOURCE_FLAG_NONE);
    engine.Committed(D3D12_HEAP_TYPE_DEFAULT, decal, D3D12_RESOURCE_STATE_COPY_DEST, L"D\u00e9cal")
        .release();  // the leak: the pointer is let go of, and the texture is not
    renderer.Frame();

    meshes.KeepEveryFourth();
    DX12LAB(SetMarker("fragmented"));
    renderer.Frame();

    for (int pass = 1; pass < kHeaps; ++pass) {
        meshes.EmptyLastHeap();
        renderer.Frame();
    }
    DX12LAB(SetMarker("defragmented"));
    return meshes.Intact();
}

}  // namespace

int main(int count, char** arguments) {
    if (count < 2) return std::fputs("Usage: small_engine LOG [--forget-clear]\n", stderr), 2;
    Engine engine(arguments[1]);
    Renderer renderer(engine, count > 2 && !std::strcmp(arguments[2], "--forget-clear"));
    DX12LAB(SetMarker("menu"));
    renderer.Frame();
    if (!PlayLevel(engine, renderer)) return std::fputs("A mesh lost its content\n", stderr), 1;
    DX12LAB(SetMarker("menu"));
    renderer.Frame();
}
