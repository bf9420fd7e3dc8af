// The baseline for `replay`: VMA's virtual block on operations that are already in memory.
// Usage: virtual_block OPERATIONS OFFSETS BLOCK_SIZE. Prints the seconds that they took.
#define VMA_IMPLEMENTATION
#define VMA_STATIC_VULKAN_FUNCTIONS 0
#include <vk_mem_alloc.h>

#include <cstdio>
#include <ctime>
#include <fstream>
#include <string>
#include <vector>

struct Operation {
    int64_t id, size, alignment;  // a size of 0 frees
};

int main(int, char** arguments) {
    std::vector<Operation> operations;
    std::ifstream input(arguments[1], std::ios::binary);
    size_t requests = 0;
    for (Operation each; input.read(reinterpret_cast<char*>(&each), sizeof each);) {
        operations.push_back(each);
        requests += each.size > 0;
    }
    std::vector<VmaVirtualAllocation> allocations(requests);
    std::vector<VkDeviceSize> offsets(requests);
    VmaVirtualBlockCreateInfo description = {};
    description.size = std::stoull(arguments[3]);
    VmaVirtualBlock block;
    vmaCreateVirtualBlock(&description, &block);

    const std::clock_t start = std::clock();
    for (const Operation& each : operations) {
        if (each.size) {
            VmaVirtualAllocationCreateInfo request = {};
            request.size = each.size;
            request.alignment = each.alignment;
            vmaVirtualAllocate(block, &request, &allocations[each.id], &offsets[each.id]);
        } else {
            vmaVirtualFree(block, allocations[each.id]);
        }
    }
    std::printf("%f\n", double(std::clock() - start) / CLOCKS_PER_SEC);

    std::ofstream(arguments[2], std::ios::binary)
        .write(reinterpret_cast<char*>(offsets.data()), offsets.size() * sizeof offsets[0]);
}
