# What other builds, shells and batch systems need to find pinmalloc. Each file finds the prefix from
# its own place, so that the prefix can be moved.
aclocaldir = $(datadir)/aclocal
dist_aclocal_DATA = packaging/pinmalloc.m4

cmakedir = $(libdir)/cmake/pinmalloc
cmake_DATA = packaging/pinmalloc-config.cmake packaging/pinmalloc-config-version.cmake

moduledir = $(datadir)/modulefiles/pinmalloc
module_DATA = packaging/modules/pinmalloc/$(VERSION)
preloadmoduledir = $(moduledir)-preload
preloadmodule_DATA = packaging/modules/pinmalloc-preload/$(VERSION)

pkgdata_SCRIPTS = packaging/slurm-task-prolog

filled_in = $(pkgconfig_DATA) $(cmake_DATA) $(module_DATA) $(preloadmodule_DATA) $(pkgdata_SCRIPTS)
CLEANFILES += $(filled_in)
EXTRA_DIST += packaging/abi $(cmake_DATA:=.in) $(pkgconfig_DATA:%=packaging/%.in) \
    packaging/pinmalloc.module.in packaging/pinmalloc-preload.module.in packaging/slurm-task-prolog.in

# $(call relative,FROM,TO)
relative = $(shell realpath --canonicalize-missing --no-symlinks --relative-to='$(1)' '$(or $(2),/)')

# With a plain -L the system's folder would hide the user's own libraries. After -Wl it is searched last.
search_libdir = $(if $(filter /usr,$(prefix)),-Wl$(comma))-L$${libdir}
comma = ,

# $(call fill_in,WAY-TO-PREFIX): the other folders are given relative to the prefix.
fill_in = $(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's|@prefix[@]|$(1)|g; s|@version[@]|$(VERSION)|g' \
    $(foreach name,bindir libdir includedir mandir aclocaldir pkgconfigdir, \
        -e 's|@$(name)[@]|$(call relative,$(or $(prefix),/),$($(name)))|g') \
    -e 's|@search_libdir[@]|$(search_libdir)|; s|@private_libs[@]|$(JEMALLOC_ARCHIVE) $(LIBS)|' $< >$@

%.pc: packaging/%.pc.in Makefile install-folders
	$(call fill_in,$${pcfiledir}/$(call relative,$(pkgconfigdir),$(prefix)))
packaging/%.cmake: packaging/%.cmake.in Makefile install-folders
	$(call fill_in,$(call relative,$(cmakedir),$(prefix)))
packaging/modules/%/$(VERSION): packaging/%.module.in Makefile install-folders
	$(call fill_in,$(call relative,$(moduledir),$(prefix)))
packaging/slurm-task-prolog: packaging/slurm-task-prolog.in Makefile install-folders
	$(call fill_in,$(call relative,$(pkgdatadir),$(prefix))) && chmod +x $@

# These have the folders built in, so another --prefix in the same build tree must remake them.
knows_its_folders = $(lib_LTLIBRARIES) $(filter %-preload.o,$(tools_pinmalloc_OBJECTS))
CLEANFILES += install-folders
$(knows_its_folders): install-folders
install-folders: Makefile
	@folders='$(libdir) $(bindir)'; echo "$$folders" | cmp -s - $@ || echo "$$folders" >$@

dist_doc_DATA = examples/lam/lam-writev.c

exampledir = $(docdir)/example
dist_example_DATA = \
    examples/package/CMakeLists.txt \
    examples/package/Makefile.am \
    examples/package/allocate.f90 \
    examples/package/configure.ac \
    examples/package/count.c \
    examples/package/listen.c

# Libtool's .la files hold absolute paths, so they go; and without them it cannot uninstall.
EXTRA_DIST += packaging/prelink-archive
install-exec-hook:
	cd '$(DESTDIR)$(libdir)' && rm -f $(lib_LTLIBRARIES)
	test ! -f .libs/libpinmalloc.a || AR='$(AR)' CC='$(CC)' \
	    $(srcdir)/packaging/prelink-archive '$(DESTDIR)$(libdir)/libpinmalloc.a'
uninstall-local:
	rm -f $(foreach name,$(lib_LTLIBRARIES:.la=),$(addprefix '$(DESTDIR)$(libdir)'/$(name),.so* .a))

# Adds today's symbols to those that are promised for ever. Run it for a release.
.PHONY: promise-symbols
promise-symbols: $(lib_LTLIBRARIES)
	$(srcdir)/packaging/abi/symbols promise .libs

# Binary packages, built from the tarball into packages/.
EXTRA_DIST += packaging/debian packaging/pinmalloc.spec packaging/spack_repo
.PHONY: deb rpm
deb: dist
	rm -rf packages/$(distdir) && $(MKDIR_P) packages && tar -xf $(distdir).tar.gz -C packages
	cd packages/$(distdir) && cp -r packaging/debian . && \
	    env -u MAKEFLAGS -u MAKELEVEL dpkg-buildpackage --build=binary --no-sign $(DEB_FLAGS)
rpm: dist
	env -u MAKEFLAGS -u MAKELEVEL rpmbuild -tb --define '_topdir $(abs_builddir)/packages' \
	    $(RPM_FLAGS) $(distdir).tar.gz
