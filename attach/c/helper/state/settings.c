#include "settings.h"

struct settings settings;
bool follows_descendants;
