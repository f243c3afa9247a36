! As reckoner.c, with Fortran's own units and arrays.
program reckoner
    use iso_c_binding, only: c_int
    implicit none
    interface
        integer(c_int) function usleep(microseconds) bind(c)
            import :: c_int
            integer(c_int), value :: microseconds
        end function
    end interface
    integer, parameter :: cells = 2**19
    double precision, allocatable :: table(:)
    double precision :: total = 0
    integer :: number, place = 0, stir, status
    logical :: may_hurry

    allocate (table(0:cells - 1), source=0d0)
    open (10, file='input', status='old', action='read')
    open (11, file='diary', position='append')
    do
        read (10, *, iostat=status) number
        if (status /= 0) exit
        do stir = 1, 5000
            place = mod(place*5 + number, cells)
            table(place) = sin(table(place) + total + number)
            total = total + table(place)
        end do
        print '(i0, 1x, es24.16)', number, total
        write (11, '(i0, 1x, es24.16)') place, total
        if (mod(number, 3) == 0) flush (6)
        if (mod(number, 3) == 0) flush (11)
        inquire (file='go', exist=may_hurry)
        if (.not. may_hurry) status = usleep(100000)
    end do
end program
