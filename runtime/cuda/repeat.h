// A loop that the device ends, as a conditional node of a CUDA graph.
#pragma once

#include "runtime/cuda/launch.h"

#if CUDART_VERSION < 13000
#error "a repeat whose end depends on data needs CUDA 13"
#endif

namespace tdsl {
namespace detail {

static __global__ void test_flag(cudaGraphConditionalHandle handle, const bool* flag) {
  cudaGraphSetConditional(handle, *flag ? 1 : 0);
}

// Records what `work` queues, into the given graph.
template <class Work>
void capture(Queue& parent, cudaGraph_t graph, const Work& work) {
  cudaStream_t stream = nullptr;
  if (!parent.note(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking))) return;
  Queue queue(stream);
  if (queue.note(
          cudaStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0, cudaStreamCaptureModeRelaxed))) {
    work(queue);
    queue.note(cudaStreamEndCapture(stream, &graph));
  }
  parent.note(queue.error());
  cudaStreamDestroy(stream);
}

// The queue's stream is being captured.
template <class Body>
void add_loop_node(Queue& queue, const bool* flag, const Body& body) {
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  cudaGraphConditionalHandle handle = 0;
  if (!queue.note(cudaStreamGetCaptureInfo(queue.stream(), &status, nullptr, &graph)) ||
      !queue.note(cudaGraphConditionalHandleCreate(&handle, graph))) {
    return;
  }
  queue.launch(test_flag, {}, handle, flag);

  cudaGraphNodeParams loop{};
  loop.type = cudaGraphNodeTypeConditional;
  loop.conditional.handle = handle;
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  const cudaGraphNode_t* before = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  size_t count = 0;
  cudaGraphNode_t node = nullptr;
  if (!queue.note(
          cudaStreamGetCaptureInfo(queue.stream(), &status, nullptr, &graph, &before, &edges, &count)) ||
      !queue.note(cudaGraphAddNode(&node, graph, before, edges, count, &loop)) ||
      !queue.note(cudaStreamUpdateCaptureDependencies(queue.stream(), &node, nullptr, 1,
                                                      cudaStreamSetCaptureDependencies))) {
    return;
  }
  capture(queue, loop.conditional.phGraph_out[0], [&](Queue& round) {
    body(round);
    round.launch(test_flag, {}, handle, flag);
  });
}

}  // namespace detail

// Runs what `work` puts on the queue for as long as the flag in device memory is true. The host calls `work`
// once, while the queue stands for the loop's own.
template <class Work>
void repeat_while(Queue& queue, const bool* flag, const Work& work) {
  const auto body = [&](Queue& round) {
    std::swap(queue, round);
    work();
    std::swap(queue, round);
  };
  cudaStreamCaptureStatus status{};
  if (!queue.note(cudaStreamIsCapturing(queue.stream(), &status))) return;
  if (status == cudaStreamCaptureStatusActive) return detail::add_loop_node(queue, flag, body);

  cudaGraph_t graph = nullptr;
  if (!queue.note(cudaGraphCreate(&graph, 0))) return;
  detail::capture(queue, graph, [&](Queue& recorded) { detail::add_loop_node(recorded, flag, body); });
  cudaGraphExec_t executable = nullptr;
  if (queue.ok() && queue.note(cudaGraphInstantiate(&executable, graph))) {
    queue.note(cudaGraphLaunch(executable, queue.stream()));
    cudaGraphExecDestroy(executable);  // deferred until it has run
  }
  cudaGraphDestroy(graph);
}

}  // namespace tdsl
