# Copies the stand-in for py-spy to share/pyext/compat. In bin/ it would replace the real py-spy.
set(stand_in core/frontends/compat/py-spy)
configure_file("${stand_in}" share/pyext/compat/py-spy COPYONLY FILE_PERMISSIONS
               OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
install(PROGRAMS "${stand_in}" DESTINATION "${pyext_root}/share/pyext/compat")
