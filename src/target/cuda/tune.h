#pragma once
#include <cstdlib>
#include <string>
inline long tune(const char* name, long usual) {
  const char* v = std::getenv((std::string("AXT_") + name).c_str());
  return v ? std::atol(v) : usual;
}
