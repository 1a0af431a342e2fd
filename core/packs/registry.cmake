# One line for each folder of this folder. Where two packs could answer, the earlier one does.
# A pack may include from another only if it names that one after USES.
pyext_pack(torch USES cuda)
pyext_pack(cuda)
pyext_pack(numpy)
pyext_pack(dlpack USES cuda)
pyext_pack(tvm USES dlpack)
pyext_pack(ctypes)
pyext_pack(cffi)
pyext_pack(pybind11)
pyext_pack(nanobind)
pyext_pack(boost_python)
pyext_pack(cython)
pyext_pack(openmp)
