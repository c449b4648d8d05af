# cmake -DROOT=<kernels/> -DOUTPUT=<file.cpp> -P embed_kernels.cmake
file(GLOB_RECURSE names RELATIVE ${ROOT} ${ROOT}/*.cuh ${ROOT}/*.h)
set(files "")
foreach(name IN LISTS names)
  file(READ ${ROOT}/${name} text)
  string(APPEND files "    {\"${name}\", R\"kjit(${text})kjit\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"spec/embedded.hpp\"

std::span<const kjit::EmbeddedFile> kjit::embedded_kernels() {
  static constexpr EmbeddedFile kFiles[] = {
${files}  };
  return kFiles;
}
")
