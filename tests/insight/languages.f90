subroutine solve() bind(c)
    interface
        subroutine build_mesh() bind(c)
        end subroutine
    end interface
    double precision, allocatable, volatile :: grid(:)
    allocate(grid(2 * 1024 * 1024))
    grid(1) = 1
    call build_mesh()
    deallocate(grid)
end subroutine
